# Lin et al. (2025): ECWS beside the other ways of adding words, with their ablations.
tasks:
  - &hate bengali_hate_speech/ben
  - &iitp iitp_product_reviews/hin
  - &gluecos gluecos_sentiment/hin-eng
  - &gujarati gujarati_headlines/guj
  - afrisenti/hau
seeds: 5
against: mbert
baseline_settings:
  tasks: [*hate, *iitp, *gluecos, *gujarati]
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
  - mbert+evalm+translation
  - name: mbert+evalm (released code)
    model: mbert+evalm+translation+two-view
    augment: {as_entries: true}
    schedule: linear
    clip_norm: 0.25
    patience: 5
  - mbert+ecws+translation
  - mbert+ecws-no-sec+translation
  - mbert+ecws-no-fec+translation
  - {name: mbert+ecws (high), model: mbert+ecws+translation, augment: {strategy: high}}
  - {name: mbert+ecws (random), model: mbert+ecws+translation, augment: {strategy: random}}
  - mbert+ecws+translation+flota
  - mbert+ecws+focus
  - {model: xlm-r, tasks: &two [*hate, *iitp]}
  - {model: xlm-r+evalm+translation, tasks: *two}
  - {model: xlm-r+ecws+translation, tasks: *two}
  - &afrisenti
    model: mbert
    tasks: afrisenti/hau
    also_train:
      [afrisenti/amh, afrisenti/arq, afrisenti/ary, afrisenti/ibo, afrisenti/kin, afrisenti/pcm,
       afrisenti/por, afrisenti/swa, afrisenti/tso, afrisenti/twi, afrisenti/yor]
    also_test: [afrisenti/orm, afrisenti/tir]
  - {<<: *afrisenti, model: mbert+flota}
  - {<<: *afrisenti, model: mbert+evalm}
  - {<<: *afrisenti, model: mbert+ecws}
  - {<<: *afrisenti, model: mbert+ecws-no-sec}
  - {<<: *afrisenti, model: mbert+ecws-no-fec}
  - {<<: *afrisenti, model: mbert+ecws+flota}
  - {<<: *afrisenti, model: mbert+ecws+focus}
note: >-
  The paper does not give its number of words, so this adds up to 2,000. Bengali hate speech has fewer ECWS candidates
  than that, so its ECWS ablations add the same words. GLUECoS has no public test file, and a fifth
  of its training file stands in. AfriSenti is trained on all its languages together, and scored on each.
