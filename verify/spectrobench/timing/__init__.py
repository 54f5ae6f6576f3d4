"""Everything that touches asv."""
