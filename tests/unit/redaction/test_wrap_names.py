import pytest

from pixie.redaction import redacted_row


@pytest.mark.parametrize("name", ["payment_authorization", "reset_password", "api_key"])
@pytest.mark.parametrize(
    "status", ["declined_insufficient_funds", "ERROR_CODE_51", "user-not-found-404", "sent"]
)
def test_a_status_is_no_secret_whatever_its_wrap_is_named(name, status):
    row = {"name": name, "value": status}
    assert redacted_row(row, "value") == row
