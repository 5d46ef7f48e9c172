#include <wick/layers/layers.h>
#include <wick/layers/models/models.h>

namespace wick::models {

// clang-format off
nn::Sequential mnist_net(int classes) {
  return {
      {"conv1", nn::Conv2d(1, 32, 3)},  nn::ReLU(),
      {"conv2", nn::Conv2d(32, 64, 3)}, nn::ReLU(), nn::MaxPool2d(2), nn::Dropout(0.25),
      nn::Flatten(),
      {"fc1", nn::Linear(9216, 128)},   nn::ReLU(), nn::Dropout(0.5),
      {"fc2", nn::Linear(128, classes)},
  };
}

nn::Sequential cifar10_cnn(int classes) {
  return {
      {"conv1", nn::Conv2d(3, 32, 3, {.padding = 1})},  nn::ReLU(), nn::MaxPool2d(2),
      {"conv2", nn::Conv2d(32, 64, 3, {.padding = 1})}, nn::ReLU(), nn::MaxPool2d(2),
      {"conv3", nn::Conv2d(64, 64, 3, {.padding = 1})}, nn::ReLU(), nn::MaxPool2d(2),
      nn::Flatten(),
      {"fc1", nn::Linear(1024, 512)},                   nn::ReLU(), nn::Dropout(0.2),
      {"fc2", nn::Linear(512, classes)},
  };
}

nn::Sequential cifar100_net(int classes) {
  return {
      {"conv1", nn::Conv2d(3, 32, 3)},                  nn::ReLU(),
      {"conv2", nn::Conv2d(32, 32, 3)},                 nn::ReLU(), nn::MaxPool2d(2), nn::Dropout(0.25),
      nn::Flatten(),
      {"fc1", nn::Linear(6272, 128)},
      {"bn1", nn::BatchNorm1d(128, {.affine = false})}, nn::ReLU(), nn::Dropout(0.5),
      {"fc2", nn::Linear(128, classes)},
  };
}
// clang-format on

nn::Sequential thin_net(int classes, int width) {
  nn::Sequential features;
  int inputs = 3;
  for (const int multiple : {1, 1, 1, 2, 2, 2, 4, 4, 4}) {
    const int outputs = multiple * width;
    nn::Sequential layer{nn::Conv2d(inputs, outputs, 3, {.bias = false}), nn::ReLU(),
                         nn::BatchNorm2d(outputs)};
    features.append(nn::Sequential{{"layer", std::move(layer)}});
    inputs = outputs;
  }
  return {{"features", std::move(features)},
          nn::AdaptiveAvgPool2d(2),
          nn::Flatten(),
          {"fc", nn::Linear(4 * inputs, classes)}};
}

}  // namespace wick::models
