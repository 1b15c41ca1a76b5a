"""A model's verdicts on a data set's rows. Each row stands alone, as a new host's first flow does."""

import numpy as np

from nidplug.datasets.rows import Rows
from nidplug.errors import InputError
from nidplug.features.sets import column_of
from nidplug.features.windows import alone
from nidplug.judges.scorer import Scorer, Verdicts, decide

_STEP = 2048  # a row with its pieces has up to a thousand inputs, and its window ten times that


def judge_rows(scorer: Scorer, rows: Rows) -> Verdicts:
    model = scorer.model
    if model.data_set != rows.layout.name:
        raise InputError(
            f"these are {rows.layout.name} rows, and the model was trained on {model.data_set or 'logs'}. "
            "Make one for them with `nidplug retrain`, and give it as --model"
        )
    if lacking := set(map(column_of, model.features)) - set(rows.layout.features):
        raise InputError(f"the model needs {', '.join(sorted(lacking))}, which {rows.layout.name} lacks")
    steps = (rows[at : at + _STEP].inputs(model.features) for at in range(0, len(rows), _STEP))
    probabilities = [scorer.run(alone(model.scaling.apply(values))) for values in steps]
    return decide(np.concatenate(probabilities), model.threshold)
