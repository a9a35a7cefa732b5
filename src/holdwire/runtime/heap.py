"""Keeping the memory of a long-lived door level."""

import ctypes
import gc
import threading
import time

TRIM_SECONDS = 20


def settle() -> None:
    """Call it once, when the process has started up."""
    gc.freeze()  # the collector need not walk all the imported modules again and again
    # glibc keeps the pages of freed blocks, and with sessions coming and going they add up.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):

        def keep_trimming() -> None:
            while True:
                time.sleep(TRIM_SECONDS)
                trim(ctypes.c_size_t(0))

        threading.Thread(target=keep_trimming, name="holdwire-trim", daemon=True).start()
