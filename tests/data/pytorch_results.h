#pragma once

#include <wick/tests/support/results.h>

namespace wick::data {

inline const test::Results kPyTorch{
#include <wick/tests/data/pytorch_results.inc>
};

}  // namespace wick::data
