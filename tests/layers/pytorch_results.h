#pragma once

#include <wick/tests/support/results.h>

namespace wick::test {

inline const Results kPyTorch{
#include <wick/tests/layers/pytorch_results.inc>
};

}  // namespace wick::test
