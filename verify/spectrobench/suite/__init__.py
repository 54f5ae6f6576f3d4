"""How a suite file becomes a tuple of frozen cases. This folder imports no torch.

`load.py` is the entry point, and takes a suite through these steps:

1. `document.py` parses the YAML into plain data, and remembers the line of every key.
2. `schema.py` validates that data as sections of known keys, whose value types are in `fields.py`.
3. `expand.py` makes a case of each combination of a benchmark's lists, and gives it its version hash. On the way,
   `transform.py` reads the key `transform`, `params.py` reads `params`, `recording.py` reads `input.file`, and
   `rules.py` refuses combinations that cannot work.
4. `load.py` attaches the known issues to the cases that match them, by the patterns of `select.py`.

The result is the `Suite` and `Case` of `case.py`. Steps 2 and 3 report a mistake by raising `values.BadValue` with the
path of the key, and `load.py` turns that into a message with the file and line.

`checks.py` and `modes.py` are the tables of checks and modes. `json_schema.py` describes the keys to editors.
"""
