"""This package finds secrets, and keeps them off the disk and the screen."""

from pixie.redaction.matching import fits as fits
from pixie.redaction.matching import in_quotes as in_quotes
from pixie.redaction.matching import is_all_secret as is_all_secret
from pixie.redaction.names import REDACTED as REDACTED
from pixie.redaction.names import SECRET_HEADERS as SECRET_HEADERS
from pixie.redaction.names import looks_secret as looks_secret
from pixie.redaction.removal import configure as configure
from pixie.redaction.removal import is_free_of as is_free_of
from pixie.redaction.removal import keep_secret as keep_secret
from pixie.redaction.removal import learn as learn
from pixie.redaction.removal import learn_by_name as learn_by_name
from pixie.redaction.removal import may_hold_secret as may_hold_secret
from pixie.redaction.removal import redact as redact
from pixie.redaction.removal import redact_text as redact_text
from pixie.redaction.removal import redact_without_patterns as redact_without_patterns
from pixie.redaction.removal import redacted_row as redacted_row
from pixie.redaction.removal import searcher as searcher
from pixie.redaction.removal import spellings as spellings
