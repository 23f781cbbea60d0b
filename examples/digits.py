"""A small network for handwritten digits, judged on digits that it has not seen.

The images are Alpaydin and Kaynak's, of 8 by 8 pixels, as scikit-learn bundles them.
"""

from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from talweg import plot
from talweg.estimators import Classifier

images, digits = load_digits(return_X_y=True)
seen, unseen, seen_digits, unseen_digits = train_test_split(images, digits, random_state=0)

network = Classifier(hidden=(64,), max_iter=60).fit(seen, seen_digits)
accuracy = network.score(unseen, unseen_digits)
print(f"{accuracy:.1%} of {len(unseen)} unseen digits are read correctly.")

plot.history(network.result_)
plot.fitted(network, unseen, unseen_digits)
pyplot.show()
