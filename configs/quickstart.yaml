# Every stage on a tiny Swahili sample, offline. Paths are relative to this file.
texts:
  swa: [quickstart/text]
tasks: [quickstart/ner, quickstart/pos, quickstart/topics]
minutes: 1
seeds: 1
note: >-
  This is a demonstration. Its text is model-written and its labels are model-labelled,
  and the sample is tiny, so these scores say nothing about Swahili.
