"""The user's project: its git state, copies of it to build and import from, the files that ran, and its folders."""
