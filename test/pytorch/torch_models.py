"""ResNet, GPT-2 and BERT as the transformers library implements them, filled from a checkpoint."""

import re

import torch
import transformers

# timm needs torchvision, so its checkpoint goes into the same network from transformers.
_RESNET_NAMES = [
    (r"^resnet\.embedder\.embedder\.convolution", "conv1"),
    (r"^resnet\.embedder\.embedder\.normalization", "bn1"),
    (r"^resnet\.encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^classifier\.1", "fc"),
]


def resnet(widths=(64, 128, 256, 512), depths=(2, 2, 2, 2), classes=1000):
    """The model, and its tensors under timm's names."""
    config = transformers.ResNetConfig(
        embedding_size=widths[0],
        hidden_sizes=list(widths),
        depths=list(depths),
        layer_type="basic",
        num_labels=classes,
    )
    model, tensors = transformers.ResNetForImageClassification(config).eval(), {}
    for name, tensor in model.state_dict().items():
        for pattern, replacement in _RESNET_NAMES:
            name = re.sub(pattern, replacement, name)
        if not name.endswith("num_batches_tracked"):
            tensors[name] = tensor
    return model, tensors


def gpt2(**sizes):
    """The model, and its tensors under a checkpoint's names."""
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None)
    model = transformers.GPT2LMHeadModel(config).eval()
    return model, {k: x for k, x in model.state_dict().items() if k != "lm_head.weight"}


def bert(**sizes):
    """The model, and its tensors under a checkpoint's names."""
    model = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False).eval()
    return model, model.state_dict()


@torch.no_grad()
def sentence_vectors(model, tokens):
    tokens = torch.tensor(tokens)
    mask = (tokens != 0).long()
    states = model(tokens, attention_mask=mask).last_hidden_state
    total = (states * mask[..., None]).sum(1)
    return torch.nn.functional.normalize(total / mask.sum(1, keepdim=True))


def fill(tensors, arrays):
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[name]))


@torch.no_grad()
def greedy(model, prompt, count):
    """The next `count` tokens, and the logits that the first was chosen from."""
    tokens, cache, logits = list(prompt), None, []
    for _ in range(count):
        fresh = tokens[-1:] if logits else tokens
        result = model(torch.tensor([fresh]), past_key_values=cache, use_cache=True)
        cache = result.past_key_values
        logits.append(result.logits[0, -1])
        tokens.append(int(logits[-1].argmax()))
    return tokens[len(prompt) :], logits[0]
