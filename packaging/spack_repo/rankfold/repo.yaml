repo:
  namespace: rankfold
  api: v2.2
