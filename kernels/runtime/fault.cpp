#include <atomic>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/fault.h>
#include <wick/kernels/runtime/memory.h>

namespace wick {
namespace {

struct CpuFault {
  FaultWord word = 0;
};

struct GpuFault {
  GpuFault() { *word.data<FaultWord>() = 0; }
  PinnedBuffer word{sizeof(FaultWord)};
};

}  // namespace

FaultWord* fault_word(Device device) {
  if (device == Device::cpu) return &context().state<CpuFault>().word;
  return context().state<GpuFault>().word.data<FaultWord>();
}

void throw_if_faulted(Device device) {
  const std::atomic_ref shared(*fault_word(device));
  const FaultWord word = shared.load();
  if (word == 0) return;
  shared.store(0);
  if (static_cast<Fault>(word & 0xff) == Fault::bad_label) {
    const int64_t classes = (word >> 8) & 0xffffff;
    fail("the label {} is out of range: the model has {} classes, so labels run from 0 to {}", word >> 32,
         classes, classes - 1);
  }
  check(static_cast<Fault>(word & 0xff) != Fault::bad_index,
        "the index {} is out of range for a dimension of size {}", word >> 32, (word >> 8) & 0xffffff);
  check(static_cast<Fault>(word & 0xff) != Fault::bad_probability,
        "binary_cross_entropy: inputs and targets must be from 0 to 1, but {} of the pairs aren't; divide a "
        "mask "
        "of 255s by 255, and give logits to binary_cross_entropy_with_logits",
        word >> 32);
  check(static_cast<Fault>(word & 0xff) != Fault::mixed_counts,
        "backward: the accumulated gradients mix a mean over weights, or over labels of which some are "
        "ignored, "
        "with terms that have another count, so they would depend on how the step is split. Use larger "
        "batches or more ranks instead of accumulating, or give that loss Reduction::sum and divide it by a "
        "fixed number for each sample. If there are no such terms, call backward once for each batch, and "
        "zero_grad() or freeze all that it reaches");
  check(
      static_cast<Fault>(word & 0xff) != Fault::unknown_counts,
      "backward: a mean over weights, or over labels of which some are ignored, needs the counts of the "
      "step's other batches. Give each batch a backward of its own, and with several ranks give the model a "
      "DistributedDataParallel; or use Reduction::sum and divide by a fixed number for each sample");
  check(static_cast<Fault>(word & 0xff) != Fault::learned_factor,
        "backward: a mean over weights, or over labels of which some are ignored, is multiplied by a learned "
        "factor, whose gradient would depend on how the step is split. Give that loss Reduction::sum and "
        "divide it by a fixed number for each sample");
  check(
      static_cast<Fault>(word & 0xff) != Fault::bad_weights,
      "multinomial: the weights must be finite and at least 0, with a positive one for each distinct sample");
  check(static_cast<Fault>(word & 0xff) != Fault::bad_length,
        "a recurrent layer's sequences have from 0 steps to as many as its input, but {} of the lengths lie "
        "outside that",
        word >> 32);
  fail("batch_norm: training needs more than one value per channel, but all ranks together hold only one");
}

}  // namespace wick
