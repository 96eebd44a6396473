from vecrl.api import final_evaluation

final_evaluation.MOST_STEPS = 2  # every training ends with an evaluation, and few tests are about it
