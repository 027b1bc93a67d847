"""Checks that state dicts go both ways between Stoker and torch.save. Run it through scripts/test --interop."""

import lightning
import torch
from safetensors.torch import load_file
from test_interop import DTYPES, WithFolder, run


class Wrapper(lightning.LightningModule):
    def __init__(self, width=3):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.BatchNorm1d(width))

    def training_step(self, batch):
        return self.net(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class TorchFiles(WithFolder):
    def assert_copied(self, path, expected):
        run("stoker-interop", "copy-torch", path, self.folder / "copy")
        again = torch.load(self.folder / "copy.pt", weights_only=True)
        for copy in (again, load_file(self.folder / "copy.safetensors")):
            self.assertEqual(copy.keys(), expected.keys())
            for name, tensor in expected.items():
                self.assertEqual((copy[name].dtype, copy[name].tolist()), (tensor.dtype, tensor.tolist()), name)
        return again

    def test_every_dtype_and_view_goes_both_ways_in_each_format(self):
        base = torch.arange(24.0).view(2, 3, 4)
        marked = torch.ones(2)
        marked.note = "an attribute"
        tensors = {str(dtype): torch.arange(6).view(2, 3).to(dtype)[1:] for dtype in DTYPES}
        tensors |= {"part": base[1, :, 1::2].T, "expanded": base[0, 0].expand(3, 4), "scalar": base[1, 1, 1]}
        tensors |= {"empty": torch.ones(0, 3), "parameter": torch.nn.Parameter(base), "marked": marked}
        for is_zipped, protocol in ((True, 2), (True, 4), (False, 2), (False, 5)):
            with self.subTest(is_zipped=is_zipped, protocol=protocol):
                path = self.folder / "given"
                torch.save(tensors, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zipped)
                self.assert_copied(path, tensors)

    def test_a_tied_model_loads_strictly_from_what_stoker_wrote(self):
        net = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 5))
        net[2].weight = net[0].weight
        torch.save(torch.nn.DataParallel(torch.compile(net)).state_dict(), self.folder / "given")
        again = self.assert_copied(self.folder / "given", net.state_dict())
        self.assertEqual(again["0.weight"].data_ptr(), again["2.weight"].data_ptr())
        net.load_state_dict(again)

    def test_lightnings_own_checkpoint(self):
        model = Wrapper()
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_steps=2, accelerator="cpu", default_root_dir=self.folder, **quiet)
        trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 2), batch_size=4))
        trainer.save_checkpoint(self.folder / "last.ckpt")
        self.assert_copied(self.folder / "last.ckpt", model.state_dict())
