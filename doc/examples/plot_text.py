"""
Topics in text
==============

:class:`~skboltz.ReplicatedSoftmaxRBM` learns from word counts, and
:func:`~skboltz.top_features` reads its hidden units. The documents are the paragraphs
of the language reference that Python ships.
"""

from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from skboltz import ReplicatedSoftmaxRBM, top_features
from skboltz.plotting import FilterDisplay

paragraphs = {each for text in topics.values() for each in text.split("\n\n")}
texts = sorted(" ".join(each.split()) for each in paragraphs if len(each) > 200)
words = CountVectorizer(stop_words="english", token_pattern="[a-z]{3,}", min_df=12)
rbm = ReplicatedSoftmaxRBM(12, l2_decay=0.01, n_iter=60, random_state=0)
model = make_pipeline(words, rbm)
features = model.fit_transform(texts)

table = pd.DataFrame(top_features(model, 6))
print(table.groupby("unit").feature.agg(" ".join).to_string())

# %%
# Similar paragraphs have similar features.

query = "When an exception is raised, the handler of the try statement runs."
for index in (features @ model.transform([query])[0]).argsort()[:-3:-1]:
    print("-", texts[index][:150])

FilterDisplay.from_estimator(model)
plt.show()
