#pragma once

#include <cudnn.h>

#include <array>
#include <map>
#include <memory>
#include <vector>

#include <wick/tests/cudasim/libraries/arithmetic.h>

namespace cudasim {

/// What one of cuDNN's descriptors was told.
struct Record {
  using Name = cudnnBackendAttributeName_t;
  using Operations = std::vector<std::shared_ptr<const Record>>;

  cudnnBackendDescriptorType_t type{};
  bool finalized = false;
  bool executed = false, broken = false;  ///< Of a plan.
  Precision precision = Precision::full;  ///< Of a plan.
  bool is_compiled = false;               ///< Of a plan: whether cuDNN compiles its engine at run time.
  std::map<Name, std::vector<int64_t>> integers;  ///< Enumerations and addresses too.
  std::map<Name, float> reals;
  std::map<Name, std::shared_ptr<const Record>> parts;
  Operations operations;  ///< Of a graph, and of all that is made from the graph.

  void add_values(Name name, cudnnBackendAttributeType_t value_type, int64_t count, const void* values);
  void add_part(Name name, const Record& part);

  // These refuse if the attribute was never set, except that a flag is then false.
  const Record& part(Name name) const;
  int64_t integer(Name name) const;
  std::array<int64_t, 4> four_integers(Name name) const;
  bool flag(Name name) const { return integers.contains(name) && integer(name) != 0; }
};

// Each of these takes its addresses from a variant pack, or refuses.
void* address_in(const Record& pack, const Record& tensor, const char* name);
Operand operand_in(const Record& pack, const Record& tensor, const char* name);
Convolution convolution_in(const Record& pack, const Record& plan);

}  // namespace cudasim
