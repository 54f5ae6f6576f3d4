"""An implementation that is a program, which reads a clip from one file and writes its features to another."""

from spectrobench.worker.subjects.numpy_subject import NumpySubject


class CommandSubject(NumpySubject):
    pass
