# The Bengali hate speech column of Lin et al. (2025), at their protocol. Rerunning the command resumes it.
#
#     lugha run benchmarks/lin_bengali.yaml --out runs/lin-bengali    # on a GPU, add --seeds 5
tasks: [bengali_hate_speech/ben]
seeds: 3
classical: false
against: mbert
baseline_settings:
  recipe: paper
  normalise: none
  learning_rate: 2e-5
  schedule: constant
  epochs: 15
  batch_size: 16
  max_pieces: 126
  keep_gb: 0.1
baselines:
  - mbert
  - {name: mbert+nfc, model: mbert, normalise: nfc}
  - {name: mbert+random, model: mbert+translation, augment: {method: random, min_count: 1}}
  - mbert+flota
  - mbert+evalm+translation
  - mbert+ecws+translation  # Only 1,016 candidates occur twice, so this adds all of them.
  - {name: mbert+ecws (2000 words), model: mbert+ecws+translation, augment: {min_count: 1}}
  - mbert+zelem+translation
  - name: mbert+evalm (released code)
    model: mbert+evalm+translation+two-view
    augment: {as_entries: true}
    schedule: linear
    clip_norm: 0.25
    patience: 5
