"""An implementation that takes and returns JAX arrays."""

from spectrobench.worker.subjects.numpy_subject import NumpySubject


class JaxSubject(NumpySubject):
    pass
