"""Reading a log as training does."""

import numpy as np

from qnet.diagnostics import Source
from qnet.experience.chunk import SIGNALS, Chunk
from qnet.experience.logs import Log
from qnet.language.elaborate import elaborate

ANY = "output question next[x in signals] { target x }\n"


def open_log(data, text=ANY):
    logs = []
    network = elaborate(
        Source("test.qnet", text), supply=lambda columns: logs.append(Log(data, columns)) or logs[0].symbols
    )
    return logs[0], network


def joined(chunks):
    return Chunk(*map(np.concatenate, zip(*chunks)))


def events(data, text=ANY):
    log, network = open_log(data, text)
    return joined(log.chunks(network))


def signals(data, text=ANY):
    log, network = open_log(data, text)
    return dict(zip(network.symbols.signals, joined(log.chunks(network)).values[:, SIGNALS:].T.tolist()))
