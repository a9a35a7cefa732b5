"""Locks on files and folders, which the kernel frees however their holder ends."""

import fcntl


def take(descriptor: int, *, shared: bool = False, wait: bool = False) -> bool:
    """False if another holds the lock, unless this is to `wait`."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def release(descriptor: int) -> None:
    """Closing the descriptor is not enough while a forked child has a copy."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
