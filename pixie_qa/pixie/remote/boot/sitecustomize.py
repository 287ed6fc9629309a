"""Python runs this as it starts, in a process that an entry started with this folder on PYTHONPATH.

The process may be any Python, of any version and with or without pixie.
"""

import os
import sys


def _import_pixie() -> None:
    """Importing it joins the entry."""
    from importlib import util

    if util.find_spec("pixie") is not None:
        __import__("pixie")
        return
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    spec = util.spec_from_file_location("pixie", os.path.join(package, "__init__.py"))
    if spec and spec.loader:
        sys.modules["pixie"] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["pixie"])


def _run_the_hidden_one() -> None:
    """The system or the app may have a sitecustomize too."""
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ != "sitecustomize":  # multiprocessing runs this file, and supplies the ticket
    _import_pixie()
    __import__("importlib").import_module("pixie.remote.child").join(globals()["ticket"])
else:
    try:
        _run_the_hidden_one()
    finally:
        if sys.version_info >= (3, 11) and os.environ.get("PIXIE_PARENT"):
            _import_pixie()
