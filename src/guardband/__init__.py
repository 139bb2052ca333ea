from guardband._tasks.binary import certify
from guardband._tasks.selective import certify_selective
from guardband._tasks.triage import certify_triage
from guardband._tasks.losses import certify_losses
from guardband._certificate.model import load
from guardband._tasks.multilabel.entry import certify_multilabel
