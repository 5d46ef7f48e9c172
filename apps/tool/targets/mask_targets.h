#pragma once

#include <functional>
#include <string>

#include <wick/apps/tool/targets/targets.h>
#include <wick/apps/trainer/settings.h>
#include <wick/apps/trainer/support/model_card.h>

namespace wick::tool {

/// As TargetKind::find_targets(). It reads every mask and every picture once, to find the classes and to
/// compare their sizes.
Targets mask_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                     const std::function<void(const std::string&)>& warn);

/// The mask of a framed picture.
Tensor framed_mask(const Tensor& mask, const data::Framing& framing);

}  // namespace wick::tool
