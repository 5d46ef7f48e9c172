// The functions of torch.nn.functional. They are operations, so core/ops defines them.
#pragma once

#include <wick/core/ops/functional.h>
#include <wick/layers/losses.h>
