"""What folders, manifests and shards say about each image: its label, context and split.

`reading` and `objects` choose a reader for what the user gave. A reader of tabular data makes a
`Sheet` of raw text, and `roles` decides what its columns mean. Every reader ends in a `Table`,
which `Dataset` wraps.
"""
