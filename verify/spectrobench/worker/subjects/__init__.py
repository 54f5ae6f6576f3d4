"""The one seam to the implementation: how it is built, fed, called and read.

A `Subject` is one built implementation. It hides the implementation's kind and calling convention, and says which
features it lacks. A `Workload` is what is timed: a subject in its mode, with whatever spectrobench adds around it.
Checks and timers both call a workload, so what is verified is what is timed.
"""
