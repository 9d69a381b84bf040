"""Short runs under Lightning and Hugging Face's Trainer, broken by a checkpoint."""

import pytest
import torch
from torch.testing import assert_close

import gdcore.torch
from tests.torch.pairs import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def test_lightning(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self, cls):
            super().__init__()
            torch.manual_seed(0)
            self.cls, self.layer = cls, torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return (self.layer(batch) - batch[:, :1]).square().mean()

        def configure_optimizers(self):
            optimizer = self.cls(self.parameters())
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 12)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    rows = torch.utils.data.DataLoader(torch.randn(12, 4), batch_size=4)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )

    def fit(cls, epochs, checkpoint=None):
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, gradient_clip_val=1.0, **quiet
        )
        trainer.fit(model := Model(cls), rows, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return model.state_dict()

    fit(gdcore.torch.AdamW, 2)
    resumed = fit(gdcore.torch.AdamW, 4, tmp_path / "2.ckpt")
    assert_same_bits(resumed, fit(gdcore.torch.AdamW, 4))
    assert_close(resumed, fit(torch.optim.AdamW, 4))


def test_hugging_faces_trainer(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    pytest.importorskip("accelerate")
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(16, (12, 8))]

    def train(cls, folder, checkpoint=None, **options):
        torch.manual_seed(0)
        arguments = transformers.TrainingArguments(
            tmp_path / folder,
            max_steps=6,
            save_steps=3,
            warmup_steps=2,
            per_device_train_batch_size=4,
            use_cpu=True,
            report_to="none",
            disable_tqdm=True,
        )
        model = transformers.GPT2LMHeadModel(config)  # whose output layer is tied to its embedding
        # With a tiny ε, Adam would turn the rounding of a zero gradient into whole steps.
        optimizer = cls, {"lr": 0.01, "eps": 1e-4, **options}
        trainer = transformers.Trainer(
            model, arguments, train_dataset=rows, optimizer_cls_and_kwargs=optimizer
        )
        trainer.train(checkpoint and str(tmp_path / checkpoint / "checkpoint-3"))
        return model.state_dict()

    expected = train(torch.optim.AdamW, "torch")
    assert_close(train(gdcore.torch.AdamW, "swapped", "torch"), expected)
    unbroken = train(gdcore.torch.AdamW, "whole", state_dtype="int8")
    assert_same_bits(train(gdcore.torch.AdamW, "resumed", "whole", state_dtype="int8"), unbroken)
