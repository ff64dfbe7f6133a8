# A first real run: isiZulu from mC4 (about 700 MB), beside XLM-R, mBERT and both with added words.
texts:
  zul: [mc4:zu]
tasks: [masakhaner2/zul, masakhapos/zul]
baselines: [xlm-r, mbert, xlm-r+ecws, mbert+ecws]
minutes: 30
