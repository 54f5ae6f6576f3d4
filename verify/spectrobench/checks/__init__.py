"""One question a file. A check takes a `Trial` and yields what it measured; `table.py` lists them."""
