"""A toy CVAE for the checks of `gef_text`, whose every probability is known beforehand."""

from dataclasses import replace

import torch
from torch import nn

from explainlab_kit.cvae import CVAE, CommentSizes, Decoder, Gaussian
from explainlab_kit.data.text import PAD

WORDS, LATENT = 8, 2
SMALL = CommentSizes(words=WORDS, kinds=3, length=4, vector=5, embedding=3, hidden=4, latent=LATENT)


class ToyGaussian(nn.Module):
    """Reads its means and log-variances straight from the review's vector."""

    def __init__(self, kinds, place):
        super().__init__()
        self.kinds, self.place = kinds, place

    def forward(self, vector, gold=None):
        return Gaussian(*vector.unflatten(1, (2, 2, self.kinds, LATENT))[:, self.place].unbind(1))


class ToyDecoder(Decoder):
    """Its logits are a table's row for the previous word, plus a state that halves each step."""

    def __init__(self, sizes, table, mixing):
        super().__init__(sizes)
        self.table, self.mixing = nn.Parameter(table), mixing
        self.reading = torch.zeros(WORDS)  # how the review's vector moves the first state
        self.latents = []

    def first_state(self, vector, latent):
        self.latents.append(latent.detach())
        return latent @ self.mixing + vector[:, :1, None] * self.reading

    def forward(self, previous, state):
        logits = []
        for word in previous.unbind(2):
            logits.append(self.table[word] + state)
            state = state / 2
        return torch.stack(logits, dim=2), state


def toy_cvae(table, kinds, mixing=None, length=4, warm_up=100):
    """Without a `mixing` of shape (LATENT, WORDS), the latent has no effect on the words."""
    sizes = CommentSizes(WORDS, kinds, length, 4 * kinds * LATENT, 1, WORDS, LATENT)
    mixing = torch.zeros(LATENT, WORDS) if mixing is None else mixing
    decoder = ToyDecoder(sizes, table.clone(), mixing)
    cvae = CVAE(sizes, decoder, torch.Generator().manual_seed(0), warm_up)
    cvae.prior, cvae.recognition = ToyGaussian(kinds, 0), ToyGaussian(kinds, 1)
    return cvae


def toy_vector(batch, kinds, prior=(0.0, 0.0), recognition=(0.0, 0.0)):
    """The vectors that give a toy CVAE these (mean, log-variance) pairs."""
    values = [
        torch.as_tensor(value).expand(batch, kinds, LATENT) for value in (*prior, *recognition)
    ]
    return torch.stack(values, dim=1).flatten(1)


def toy_inputs(cvae, vector):
    """What a toy CVAE's gradients must reach, under the names that a student knows."""
    return {"cvae.decoder": cvae.decoder.table, "vector": vector}


def trained(student, gef, corpus, rng):
    encoder, epochs = gef.CNNEncoder(len(corpus.vocabulary)), corpus.train.epochs(4, rng)
    return student.train_with_comments(encoder, corpus, None, epochs, rng, dropout=0.0).eval()


def same_endings(written, gold):
    """The share of comments that end in the gold comment's last two words."""

    def ending(comment):
        return [word for word in comment if word != PAD][-3:]

    pairs = zip(written.flatten(0, 1).tolist(), gold.flatten(0, 1).tolist(), strict=True)
    return sum(ending(one) == ending(other) for one, other in pairs) / gold.shape[:2].numel()


def training_only(corpus):
    """The corpus without anything that a worker must not see."""
    return replace(corpus, dev=corpus.train[:1], test=corpus.train[:1], written={})
