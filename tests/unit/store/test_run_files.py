"""A run keeps each file once, and reads every value back as it was."""

import base64
import random

import pytest

from pixie import media, plain, redaction
from pixie.errors import FileFormatError
from pixie.store.run_files import RunFiles, picture_of, unpacked, with_texts
from support.pictures import CAT, DOG, PDF, WAV, data_uri, encoded

LOOKALIKE = "[file:abcdefghijklmnop.png]"
PIECES = [
    *(data_uri(CAT), encoded(CAT), encoded(DOG)[:-3], data_uri(PDF, "application/pdf"), PDF.decode()),
    *(base64.encodebytes(CAT).decode(), base64.urlsafe_b64encode(DOG).decode(), encoded(WAV)),
    *(LOOKALIKE, LOOKALIKE.replace(":", "::"), "[file:", "]", "data:;base64,", "=", "\n", " ", "é", "x" * 50),
    "\x1b",
]


def test_any_text_reads_back_as_it_was(tmp_path):
    chance, kept = random.Random(7), RunFiles(tmp_path)
    for _ in range(500):
        value = {"key": ["".join(chance.choices(PIECES, k=chance.randint(1, 4))), 1, None]}
        packed = kept.packed(value)
        assert unpacked(packed, tmp_path) == value
        assert packed == value or kept.may_change(plain.dumps(value).encode())


def test_every_form_of_a_picture_is_one_file(tmp_path):
    packed = RunFiles(tmp_path).packed(
        [data_uri(CAT), encoded(CAT), f"See ![it]({data_uri(CAT, 'image/jpg')})."]
    )
    (file,) = (tmp_path / "files").iterdir()
    assert (file.suffix, file.read_bytes()) == (".png", CAT)
    assert packed[:2] == [f"data:image/png;base64,[file:{file.name}]", f"[file:{file.name}]"]
    assert [picture_of(tmp_path, one) for one in packed] == [data_uri(CAT), data_uri(CAT), None]


def test_only_a_real_picture_is_given_to_a_page(tmp_path):
    others = [
        data_uri(b"<svg onload='x()'/>", "image/svg+xml"),
        data_uri(b"<html>" * 9),
        encoded(PDF),
        LOOKALIKE,
        3,
    ]
    assert [picture_of(tmp_path, one) for one in others] == [None] * 5
    assert picture_of(tmp_path, encoded(CAT)) == data_uri(CAT)


def test_a_damaged_file_is_an_error(tmp_path):
    packed = RunFiles(tmp_path).packed(encoded(CAT))
    next((tmp_path / "files").iterdir()).write_bytes(DOG)
    with pytest.raises(FileFormatError, match="is not the file that was stored"):
        unpacked(packed, tmp_path)


def test_a_text_file_is_kept_once_unless_it_holds_a_secret(tmp_path):
    terms = media.NamedFile("terms.txt", b'The "terms".\n' * 100, media.UNKNOWN)
    secret = media.NamedFile("key.txt", terms.encode()[1:] + b"sk-ant-" + b"a1" * 20, media.UNKNOWN)
    value = [terms, f"Sum up: {terms}", secret]
    packed = RunFiles(tmp_path).packed(value)
    assert [file.read_text() for file in (tmp_path / "files").iterdir()] == [terms]
    assert len(packed[1]) < 50 and packed[2] == secret
    assert plain.loads(with_texts(plain.dumps(packed), tmp_path)) == value


def test_a_pattern_for_numbers_damages_neither_a_picture_nor_its_reference(tmp_path):
    value = [data_uri(CAT), RunFiles(tmp_path).packed(encoded(DOG))]
    redaction.configure([r"\d{3}"])
    try:
        assert redaction.redact([*value, "123"]) == [*value, redaction.REDACTED]
    finally:
        redaction.configure([])


def test_text_that_looks_like_a_reference_stays_text_in_a_run_of_version_1(tmp_path):
    (tmp_path / "meta.json").write_text('{"formatVersion": 1}')
    text = "[file:abcdefghijklmnop.png] [file::abcdefghijklmnop.png]"
    assert unpacked(text, tmp_path) == text


def test_a_ruled_line_is_not_searched_for_a_file(tmp_path):
    assert not RunFiles(tmp_path).may_change(plain.dumps("Title\n" + "-" * 80).encode())
