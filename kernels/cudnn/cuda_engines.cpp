#include <wick/kernels/cudnn/cuda_engines.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/handle_pool.h>
#include <wick/kernels/runtime/second_stream.h>

namespace wick::kernels::cudnn {
namespace {

struct Library {
  std::array<std::shared_ptr<cudnnContext>, kLanes> handles;

  Library() {
    for (auto& handle : handles) {
      handle = borrow_handle<cudnnContext>([] {
        cudnnHandle_t created = nullptr;
        check_status(cudnnCreate(&created), "cudnnCreate");
        return created;
      });
    }
  }
};

std::vector<Descriptor> configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr int64_t most = 128;
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  return heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most);
}

/// Whether an engine's arithmetic is what was asked for. On float32, tensor cores mean TF32.
bool is_faithful(const Descriptor& configuration, const EngineChoice& choice) {
  const Descriptor engine =
      configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return choice.deterministic;
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
      return choice.deterministic && choice.dtype == DType::float32;
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  });
}

}  // namespace

cudnnHandle_t handle() {
  cudnnHandle_t own = context().state<Library>().handles[second_stream().lane()].get();
  check_status(cudnnSetStream(own, context().stream()), "cudnnSetStream");
  return own;
}

cudnnDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return CUDNN_DATA_FLOAT;
    case DType::float16: return CUDNN_DATA_HALF;
    case DType::bfloat16: return CUDNN_DATA_BFLOAT16;
    case DType::int64:
    case DType::uint8:
    case DType::boolean: break;
  }
  fail("cuDNN takes only floating tensors, but this is {}", dtype);
}

bool offer_engines(const Descriptor& graph, const EngineChoice& choice,
                   const std::function<bool(const Plan&)>& take) {
  const size_t workspace_limit = gpu_info().memory_bytes / 16;
  bool offered = false;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : configurations(graph, mode)) {
      if (!is_faithful(configuration, choice)) continue;
      const auto plan = std::make_shared<Descriptor>(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan->set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle())
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (choice.kernel_cache != nullptr)
        plan->set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, *choice.kernel_cache);
      if (!plan->try_finalize()) continue;
      const auto workspace =
          static_cast<size_t>(plan->get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0));
      if (workspace > workspace_limit) continue;
      offered = true;
      if (take({plan, workspace})) return true;
    }
  }
  return offered;
}

void Plan::execute(const Addresses& addresses, void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<void*> used;
  for (int64_t id = 0; id < std::ssize(addresses); ++id) {
    if (addresses[id] == nullptr) continue;
    ids.push_back(id);
    used.push_back(const_cast<void*>(addresses[id]));
  }
  const Descriptor pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                              .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                              .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, used)
                              .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
                              .finalize();
  check_status(cudnnBackendExecute(handle(), descriptor->handle(), pack.handle()), "cudnnBackendExecute");
}

}  // namespace wick::kernels::cudnn
