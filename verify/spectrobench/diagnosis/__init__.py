"""Finding out why a result is wrong, and which chain gives it. This folder needs NumPy alone.

Start with `conventions.py`, the table of the ways in which real implementations differ. Two searches try them:
`chain_search.py` where the result has frames, and `loss_search.py` for a loss or an inverse. `suite_text.py` puts what
they find into the keys of the user's suite. Where no convention explains a result, `mistakes.py` tries those that
nobody means, and `relations.py` and `first_wrong_stage.py` measure how it is wrong.

The folder has a few words of its own:

- A *role* names a stage by its place in a front end. A `pad` may be the "centring" or the "dropped_frames".
- A *recipe* is a chain whose stages are known by their roles, so that one can be changed, added or left out.
- A *box* is the code under test, seen as a black box: a function from one clip to an array of (frames, bands).
- The *misfit* says how far a candidate lies from what was observed, on a log scale. It is 0 for a fit within rounding.
"""
