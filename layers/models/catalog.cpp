#include <wick/kernels/runtime/check.h>
#include <wick/layers/models/catalog.h>
#include <wick/layers/models/models.h>

namespace wick::models {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all = {
      {"mnist_net", mnist_net, 1, 28, 0, "fc2"},
      {"cifar10_cnn", cifar10_cnn, 3, 32, 0, "fc2"},
      {"cifar100_net", cifar100_net, 3, 32, 0, "fc2"},
      {"thin_net", [](int classes) { return thin_net(classes); }, 3, 32, 19, "fc"},
      {"mobilenet_v2", [](int classes) { return mobilenet_v2(classes); }, 3, 32, 1, "conv2"},
      {"resnet18", resnet18, 3, 224, 1, "fc"},
      {"resnet18_cifar", resnet18_cifar, 3, 32, 1, "fc"},
      {"resnet50", resnet50, 3, 224, 1, "fc"},
  };
  return all;
}

const Architecture& architecture(const std::string& name) {
  std::string names;
  for (const Architecture& known : architectures()) {
    if (known.name == name) return known;
    names += (names.empty() ? "" : ", ") + known.name;
  }
  fail("there is no model named {}; the models are {}", name, names);
}

}  // namespace wick::models
