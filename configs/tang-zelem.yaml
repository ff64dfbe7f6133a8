# Tang's ZELEM.
tasks: [iitp_product_reviews/hin, gluecos_sentiment/hin-eng, sentnob/ben]
seeds: 3
against: mbert
baseline_settings:
  recipe: paper
  normalise: none
  learning_rate: 2e-5
  schedule: constant
  epochs: 15
  batch_size: 16
  max_pieces: 126
baselines:
  - mbert
  - {name: mbert+nfc, model: mbert, normalise: nfc}
  - mbert+flota
  - {model: mbert+evalm, augment: &sweep {init: translation, words: [250, 500, 1000, 1500, 2000, 2500, 3000, 5000]}}
  - {model: mbert+zelem, augment: *sweep}
  - {model: mbert+zsm, augment: *sweep}
  - {model: mbert+fwem, augment: *sweep}
  - {model: mbert+random, augment: *sweep}
note: >-
  The number of words is chosen on dev, where the paper reports the best test score over all numbers.
  GLUECoS has no public test file, and a fifth of its training file stands in. The paper does not name its Bengali
  sentiment set; SentNoB has the same size.
