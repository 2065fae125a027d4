"""timm's resnet18.a1_in1k in plain torch.nn, since timm needs torchvision, which CI lacks."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


def _convolution(reads, writes, kernel, stride):
    return nn.Conv2d(reads, writes, kernel, stride, kernel // 2, bias=False)


class _Block(nn.Module):
    def __init__(self, reads, writes):
        super().__init__()
        stride = writes // reads
        self.conv1, self.bn1 = _convolution(reads, writes, 3, stride), nn.BatchNorm2d(writes)
        self.conv2, self.bn2 = _convolution(writes, writes, 3, 1), nn.BatchNorm2d(writes)
        shortcut = [_convolution(reads, writes, 1, stride), nn.BatchNorm2d(writes)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.maxpool, self.global_pool = nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1)
        for number, width in enumerate((64, 128, 256, 512), 1):
            blocks = _Block(max(width // 2, 64), width), _Block(width, width)
            self.add_module(f"layer{number}", nn.Sequential(*blocks))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.global_pool(x).flatten(1))


def pretrained():
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()
