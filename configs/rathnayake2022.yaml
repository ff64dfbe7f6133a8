# Rathnayake et al. (2022): ways of using adapters on code-mixed text, here Kannada with English.
texts:
  eng: [hf:Salesforce/wikitext:wikitext-2-raw-v1]
  kan: [mc4:kn]
  kan-eng: [task:kancmd_sentiment/kan-eng, task:kancmd_offensive/kan-eng]
clean: {counter_examples: [], skip: [other_language]}
architectures: []
tasks: [kancmd_sentiment/kan-eng, kancmd_offensive/kan-eng]
seeds: 5
against: xlm-r
baseline_settings:
  recipe: paper
  epochs: 6
  patience: 2
  max_pieces: 126
  adapter_reduction: 12
  pretrain: {recipe: paper, steps: 10000}
baselines:
  - {model: lstm, recipe: paper}
  - {model: bilstm, recipe: paper}
  - {model: capsule, recipe: paper}
  - xlm-r
  - {name: xlm-r+oversampled, model: xlm-r, oversampling: random, oversampling_ratio: 0.25}
  - xlm-r+pfeiffer
  - xlm-r+houlsby
  - xlm-r+lora
  - {name: sequential stack, model: xlm-r, language_adapters: [eng, kan, kan-eng]}
  - {name: parallel stack, model: xlm-r, language_adapters: [eng, kan, kan-eng], stack: parallel}
  - {name: bert+pfeiffer, model: google-bert/bert-base-uncased+pfeiffer}
  - {name: bert then mbert, model: mbert, adapter_from: bert+pfeiffer}
  - {name: bert then mbert then xlm-r, model: xlm-r, adapter_from: bert then mbert}
  - {name: joint, model: xlm-r, joint: true}
  - {name: joint then frozen, model: xlm-r, joint: true, frozen_epochs: 6}
note: >-
  The paper's own Sinhala-English set is not built in, and mBERT stands in for SinBERT. Epochs are chosen on dev, where
  the authors' notebooks use test. The recurrent baselines learn their own embeddings unless word_vectors is set.
