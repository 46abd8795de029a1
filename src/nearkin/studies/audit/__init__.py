"""Find what is wrong in a data set: doubtful labels, duplicates and outliers.

`run` reads the data, `labels` judges them, and `findings` picks what a page shows, for an audit or
for a study.
"""
