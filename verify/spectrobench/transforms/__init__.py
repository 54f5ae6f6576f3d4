"""The function under test as an object that knows its inputs, shapes, reach and oracle. This folder imports no torch.

`transform.py` has the base class. Its kinds are in `chain.py`, `loss.py`, `reference.py` and `training.py`.
`named.py` lists the transforms that a suite can name, and `params.py`, `recognition.py` and `vocoder.py` turn their
libraries' parameters into stages.
"""
