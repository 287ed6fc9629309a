"""Which of an entry's threads it waits for."""

import sys
import threading

import pytest

from pixie.scopes.background import BackgroundWork

OF_A_LIBRARY = threading.Event.wait.__code__


@pytest.mark.parametrize(("is_users_function", "is_started_by_user"), [(0, 0), (1, 0), (0, 1)])
def test_a_librarys_own_thread_is_not_waited_for(is_users_function, is_started_by_user):
    work, stop = BackgroundWork(), threading.Event()
    thread = threading.Thread(target=(lambda: stop.wait()) if is_users_function else stop.wait, daemon=True)
    work.add_thread(thread, sys._getframe().f_code if is_started_by_user else OF_A_LIBRARY)
    thread.start()
    running = work.running_functions()
    stop.set()
    thread.join()
    assert bool(running) == bool(is_users_function or is_started_by_user)
    assert not work.is_worth_waiting_for()
