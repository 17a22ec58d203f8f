#include "cuda/controls.h"

#include <optional>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "core/export.h"
#include "cuda/fused/fused.h"
#include "cuda/preprocess/preprocess.h"
#include "cuda/resize.h"

namespace interp_ext::cuda {
namespace {

Route route = Route::fastest;
std::optional<Device> pretended;
Tuning tuning;
bool recording = false, dry_run = false;
std::vector<Launch> record;

// For Python, which copies the text before it calls again.
const char* kept(std::string text) {
  static std::string last;
  return (last = std::move(text)).c_str();
}

}  // namespace

Context make_context(void* stream, const Device& device,
                     std::function<std::byte*(int64_t bytes)> allocate) {
  Device planned = pretended.value_or(device);
  // The one limit that a launch must keep to. The rest only affect its speed.
  planned.block_shared_bytes = std::min(planned.block_shared_bytes, device.block_shared_bytes);
  return {stream, planned, route, tuning, std::move(allocate), recording ? &record : nullptr,
          dry_run};
}

bool is_dry_run() { return dry_run; }

INTERP_EXPORT void interp_ext_cuda_use_route(int index) { route = Route(index); }

// With null, plans are for the real device again.
INTERP_EXPORT void interp_ext_cuda_plan_for(const Device* device) {
  pretended = device ? std::optional(*device) : std::nullopt;
}

// Returns the complaint, if there is one.
INTERP_EXPORT const char* interp_ext_cuda_tune(const char* name, int64_t value) {
  try {
    return set_constant(tuning, name, value), "";
  } catch (const std::invalid_argument& error) {
    return kept(error.what());
  }
}

INTERP_EXPORT void interp_ext_cuda_start_record(bool is_dry) { recording = true, dry_run = is_dry; }

// The rest return tables: a line for each row, with semicolons between its cells.

INTERP_EXPORT const char* interp_ext_cuda_finish_record() {
  recording = dry_run = false;
  std::ostringstream rows;
  for (const auto& [work, blocks, threads, shared_bytes] : std::exchange(record, {})) {
    rows << work.kernel << ';' << blocks << ';' << threads << ';' << shared_bytes << ';'
         << work.longest_loop;
    for (const std::string& variant : variants_of(work)) rows << ';' << variant;
    rows << '\n';
  }
  return kept(rows.str());
}

INTERP_EXPORT const char* interp_ext_cuda_constants() {
  std::ostringstream rows;
  for (const auto& [name, field, least, most] : tuning_constants()) {
    rows << name << ';' << Tuning{}.*field << ';' << least << ';' << most << '\n';
  }
  return kept(rows.str());
}

INTERP_EXPORT const char* interp_ext_cuda_variants() {
  std::string rows;
  for (const std::string& variant : all_variants()) rows += variant + '\n';
  for (const std::string& variant : all_fused_variants()) rows += variant + '\n';
  for (const std::string& variant : all_preprocess_variants()) rows += variant + '\n';
  return kept(rows);
}

}  // namespace interp_ext::cuda
