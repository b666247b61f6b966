"""Fold, pack, tree-aggregate and optimise. Nothing here knows any particular model."""
