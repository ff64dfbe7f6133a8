# Test scores as published, under the metric that each source states. A pair is a mean and its standard deviation.
- source: Visser et al. 2024
  metric: entity_macro_f1
  details: Table 4; 15 runs; stated as "F1 macro", without the scoring mode
  tasks:
    masakhaner2/xho: {XLM-R: [0.873, 0.003], AfroXLMR: [0.858, 0.080], monolingual: [0.884, 0.003], multilingual: [0.897, 0.003]}
    masakhaner2/zul: {XLM-R: [0.850, 0.004], AfroXLMR: [0.885, 0.005], monolingual: [0.895, 0.006], multilingual: [0.904, 0.003]}
    masakhaner2/swa: {XLM-R: [0.922, 0.001], AfroXLMR: [0.924, 0.003], monolingual: [0.926, 0.002], multilingual: [0.926, 0.001]}
- source: Visser et al. 2024
  metric: macro_f1
  details: Table 4; 15 runs
  tasks:
    masakhanews/xho: {XLM-R: [0.838, 0.049], AfroXLMR: [0.932, 0.013], monolingual: [0.951, 0.007], multilingual: [0.956, 0.005]}
    masakhanews/swa: {XLM-R: [0.860, 0.009], AfroXLMR: [0.876, 0.008], monolingual: [0.861, 0.005], multilingual: [0.870, 0.009]}
- source: Visser et al. 2024
  metric: accuracy
  details: Table 4; 15 runs
  tasks:
    masakhapos/xho: {XLM-R: [0.874, 0.002], AfroXLMR: [0.885, 0.002], monolingual: [0.876, 0.001], multilingual: [0.876, 0.002]}
    masakhapos/zul: {XLM-R: [0.881, 0.002], AfroXLMR: [0.895, 0.001], monolingual: [0.894, 0.001], multilingual: [0.895, 0.003]}
    masakhapos/swa: {XLM-R: [0.929, 0.001], AfroXLMR: [0.930, 0.001], monolingual: [0.929, 0.001], multilingual: [0.932, 0.001]}
- source: Lin et al. 2025
  metric: macro_f1
  details: 5 runs
  tasks:
    bengali_hate_speech/ben: {mBERT: 0.6358, mBERT + FLOTA: 0.6654, mBERT + EVALM: 0.6720, mBERT + ECWS: 0.6816, XLM-R: 0.7034, XLM-R + ECWS: 0.7124}
    iitp_product_reviews/hin: {mBERT: 0.7158, mBERT + FLOTA: 0.7172, mBERT + EVALM: 0.7188, mBERT + ECWS: 0.7228, XLM-R: 0.7728, XLM-R + ECWS: 0.7820}
    gujarati_headlines/guj: {mBERT: 0.8834, mBERT + FLOTA: 0.8472, mBERT + EVALM: 0.8864, mBERT + ECWS: 0.8904}
- source: Tang (undated)
  metric: macro_f1
  details: 3 runs; the best number of words
  tasks:
    iitp_product_reviews/hin: {mBERT: 0.6954, mBERT + ZELEM: 0.7311}
- source: Fahim 2023
  metric: macro_f1
  details: ""
  tasks:
    violens/ben: {BanglaBERT: 0.7596, BanglaBERT + 18 words: 0.7676}
- source: Adelani et al. 2022
  metric: entity_micro_f1
  details: Table 4
  tasks:
    masakhaner2/tsn: {mBERT: 0.864, XLM-R-base: 0.861, XLM-R-large: 0.859, RemBERT: 0.870, mDeBERTaV3: 0.865, AfriBERTa-large: 0.832, AfroXLMR-base: 0.877, AfroXLMR-large: 0.894}
    masakhaner2/zul: {XLM-R-base: 0.846, XLM-R-large: 0.867, RemBERT: 0.855, mDeBERTaV3: 0.883, AfroXLMR-base: 0.884, AfroXLMR-large: 0.906}
    masakhaner2/xho: {XLM-R-base: 0.870, XLM-R-large: 0.881, RemBERT: 0.883, mDeBERTaV3: 0.881, AfroXLMR-base: 0.886, AfroXLMR-large: 0.899}
    masakhaner2/swa: {XLM-R-base: 0.922, XLM-R-large: 0.926, RemBERT: 0.920, mDeBERTaV3: 0.925, AfroXLMR-base: 0.923, AfroXLMR-large: 0.927}
    masakhaner2/nya: {XLM-R-base: 0.899, XLM-R-large: 0.905, RemBERT: 0.914, mDeBERTaV3: 0.920, AfroXLMR-base: 0.919, AfroXLMR-large: 0.924}
    masakhaner2/sna: {XLM-R-base: 0.936, XLM-R-large: 0.942, RemBERT: 0.948, mDeBERTaV3: 0.955, AfroXLMR-base: 0.957, AfroXLMR-large: 0.962}
    masakhaner2/kin: {XLM-R-base: 0.825, XLM-R-large: 0.843, RemBERT: 0.852, mDeBERTaV3: 0.864, AfroXLMR-base: 0.861, AfroXLMR-large: 0.875}
    masakhaner2/lug: {XLM-R-base: 0.867, XLM-R-large: 0.881, RemBERT: 0.871, mDeBERTaV3: 0.887, AfroXLMR-base: 0.881, AfroXLMR-large: 0.896}
    masakhaner2/yor: {XLM-R-base: 0.858, XLM-R-large: 0.866, RemBERT: 0.872, mDeBERTaV3: 0.867, AfroXLMR-base: 0.883, AfroXLMR-large: 0.893}
    masakhaner2/hau: {XLM-R-base: 0.838, XLM-R-large: 0.863, RemBERT: 0.847, mDeBERTaV3: 0.854, AfroXLMR-base: 0.866, AfroXLMR-large: 0.874}
    masakhaner2/ibo: {XLM-R-base: 0.878, XLM-R-large: 0.872, RemBERT: 0.864, mDeBERTaV3: 0.888, AfroXLMR-base: 0.885, AfroXLMR-large: 0.896}
- source: Adelani et al. 2022
  metric: entity_micro_f1
  details: Table 5
  tasks:
    masakhaner2/zul: {AfroXLMR-large-joint20: 0.907}
    masakhaner2/xho: {AfroXLMR-large-joint20: 0.897}
    masakhaner2/swa: {AfroXLMR-large-joint20: 0.931}
    masakhaner2/nya: {AfroXLMR-large-joint20: 0.922}
    masakhaner2/sna: {AfroXLMR-large-joint20: 0.959}
    masakhaner2/kin: {AfroXLMR-large-joint20: 0.872}
    masakhaner2/lug: {AfroXLMR-large-joint20: 0.891}
    masakhaner2/yor: {AfroXLMR-large-joint20: 0.891}
    masakhaner2/hau: {AfroXLMR-large-joint20: 0.877}
    masakhaner2/tsn: {AfroXLMR-large-joint20: 0.895}
    masakhaner2/ibo: {AfroXLMR-large-joint20: 0.923}
- source: Dione et al. 2023
  metric: accuracy
  details: Table 2
  tasks:
    masakhapos/zul: {CRF: 0.842, mBERT: 0.868, XLM-R-base: 0.880, XLM-R-large: 0.894, RemBERT: 0.902, AfroLM: 0.888, AfriBERTa-large: 0.869, AfroXLMR-base: 0.894, AfroXLMR-large: 0.901}
    masakhapos/xho: {CRF: 0.818, mBERT: 0.859, XLM-R-base: 0.874, XLM-R-large: 0.881, RemBERT: 0.893, AfroLM: 0.875, AfriBERTa-large: 0.861, AfroXLMR-base: 0.885, AfroXLMR-large: 0.887}
    masakhapos/swa: {CRF: 0.893, mBERT: 0.920, XLM-R-base: 0.929, XLM-R-large: 0.932, RemBERT: 0.931, AfroLM: 0.928, AfriBERTa-large: 0.930, AfroXLMR-base: 0.929, AfroXLMR-large: 0.932}
    masakhapos/nya: {CRF: 0.777, mBERT: 0.799, XLM-R-base: 0.799, XLM-R-large: 0.805, RemBERT: 0.824, AfroLM: 0.811, AfriBERTa-large: 0.797, AfroXLMR-base: 0.827, AfroXLMR-large: 0.832}
    masakhapos/sna: {CRF: 0.859, mBERT: 0.875, XLM-R-base: 0.879, XLM-R-large: 0.881, RemBERT: 0.891, AfroLM: 0.887, AfriBERTa-large: 0.878, AfroXLMR-base: 0.892, AfroXLMR-large: 0.895}
    masakhapos/kin: {CRF: 0.953, mBERT: 0.969, XLM-R-base: 0.967, XLM-R-large: 0.973, RemBERT: 0.980, AfroLM: 0.974, AfriBERTa-large: 0.978, AfroXLMR-base: 0.982, AfroXLMR-large: 0.984}
    masakhapos/lug: {CRF: 0.883, mBERT: 0.896, XLM-R-base: 0.891, XLM-R-large: 0.900, RemBERT: 0.903, AfroLM: 0.908, AfriBERTa-large: 0.898, AfroXLMR-base: 0.909, AfroXLMR-large: 0.916}
    masakhapos/yor: {CRF: 0.920, mBERT: 0.934, XLM-R-base: 0.937, XLM-R-large: 0.942, RemBERT: 0.947, AfroLM: 0.911, AfriBERTa-large: 0.945, AfroXLMR-base: 0.945, AfroXLMR-large: 0.950}
    masakhapos/hau: {CRF: 0.898, mBERT: 0.907, XLM-R-base: 0.925, XLM-R-large: 0.928, RemBERT: 0.930, AfroLM: 0.927, AfriBERTa-large: 0.930, AfroXLMR-base: 0.930, AfroXLMR-large: 0.930}
    masakhapos/tsn: {CRF: 0.814, mBERT: 0.819, XLM-R-base: 0.813, XLM-R-large: 0.822, RemBERT: 0.836, AfroLM: 0.838, AfriBERTa-large: 0.825, AfroXLMR-base: 0.827, AfroXLMR-large: 0.830}
    masakhapos/ibo: {CRF: 0.752, mBERT: 0.765, XLM-R-base: 0.772, XLM-R-large: 0.781, RemBERT: 0.793, AfroLM: 0.778, AfriBERTa-large: 0.793, AfroXLMR-base: 0.791, AfroXLMR-large: 0.789}
- source: Gessler and Zeldes 2022
  metric: las
  details: Table 2; UD 2.9 and 2.10, so the treebank versions differ
  tasks:
    ud_wolof_wtb/wol: &wolof {MicroBERT-MX: 0.7783, mBERT: 0.7640}
    ud/wo_wtb: *wolof
    ud/mt_mudt: {MicroBERT-MX: 0.7890, mBERT: 0.7818}
    ud_uyghur_udt/uig: {MicroBERT-MX: 0.6517, mBERT: 0.4630}
    ud_tamil_ttb/tam: {MicroBERT-MX: 0.6100, mBERT: 0.6673}
