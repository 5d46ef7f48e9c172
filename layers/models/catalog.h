#pragma once

#include <string>
#include <vector>

#include <wick/layers/sequential.h>

namespace wick::models {

/// One of the library's networks, for programs that choose one by name.
struct Architecture {
  std::string name;
  nn::Sequential (*make)(int classes);
  int channels;
  int size;  ///< The side of the images that it was made for.
  /// The smallest side that it takes, if it takes others; 0 if it doesn't.
  int least_size;
  /// The last layer, which alone depends on the number of classes.
  std::string head;

  bool takes(int side) const { return side == size || (least_size > 0 && side >= least_size); }
};

/// torchvision's ResNets, ResNeXts, wide ResNets, MobileNetV3, EfficientNets, ConvNeXts and ViTs under its
/// names, whose state dicts load strictly, and the apps' networks. `wick train --help` lists them all.
const std::vector<Architecture>& architectures();

/// The error for an unknown name lists the known ones.
const Architecture& architecture(const std::string& name);

}  // namespace wick::models
