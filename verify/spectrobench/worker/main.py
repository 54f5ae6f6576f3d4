"""The main loop of a worker, which carries out one task after another until it is killed."""

import contextlib
import faulthandler
import os
import sys
import threading
from multiprocessing.connection import Connection

from spectrobench.errors import (
    CardBusy,
    FactoryNotFound,
    InternalError,
    Refusal,
    describe,
    is_card_busy,
    is_out_of_memory,
)
from spectrobench.results.messages import Done, Message, NotDone, Raised
from spectrobench.worker.checks.blame import frames_of, is_our_fault
from spectrobench.worker.tasks import Executor


def work(channel: int, log: int) -> None:
    """Read tasks from the file descriptor `channel`, and send all printed output to `log`."""
    os.setpgid(0, 0)
    os.set_inheritable(channel, False)
    for stream in (1, 2):
        os.dup2(log, stream)
    faulthandler.enable(all_threads=False)
    connection = Connection(channel)
    sending = threading.RLock()

    def send(message: Message) -> None:
        for printed in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                printed.flush()
        with sending:  # any thread may import a module, which sends a message
            connection.send(message)

    executor = Executor(send)
    while True:
        task = connection.recv()
        try:
            send(Done(executor.perform(task)))
        except BaseException as error:  # sys.exit() in an implementation is that case's error too
            send(_message_for(error))


def _message_for(error: BaseException) -> NotDone | Raised:
    if is_card_busy(error):
        return NotDone(CardBusy())
    if is_our_fault(error):
        return NotDone(InternalError.of(error))
    refusal = error if isinstance(error, Refusal) else None
    if isinstance(error, FactoryNotFound):
        return Raised("factory_not_found", describe(error), refusal)
    if is_out_of_memory(error):
        return Raised("out_of_memory", describe(error), refusal, frames_of(error))
    return Raised("exception", describe(error), refusal, frames_of(error))
