// Classifies or segments pictures, or runs any ONNX model on arrays, from C and so from any language. Link
// wick::predict, or ask pkg-config for wick-predict.
//
// No function throws or ends the program. Threads may share a predictor.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is C.

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using): this header is C.
typedef enum WickStatus {
  WICK_OK = 0,
  WICK_BAD_ARGUMENT = 1,
  WICK_OUT_OF_MEMORY = 2,
  WICK_FAILED = 3  ///< Such as a file that is missing or damaged.
} WickStatus;

typedef struct WickPredictor WickPredictor;

/// The type of an array's elements. A bool is one byte.
typedef enum WickType {
  WICK_FLOAT32 = 0,
  WICK_INT64 = 1,
  WICK_INT32 = 2,
  WICK_UINT8 = 3,
  WICK_BOOL = 4
} WickType;

/// A named array, whose elements lie in row-major order without gaps.
typedef struct WickArray {
  const char* name;
  WickType type;
  int rank;
  const int64_t* shape;
  const void* data;
} WickArray;

typedef struct WickResults WickResults;
// NOLINTEND(modernize-use-using)

/// What went wrong in the calling thread's latest call that failed. It lasts until the next one that does.
const char* wick_last_error(void);

/// The source is `hf:OWNER/NAME`, a folder of such a model's files, a run's folder or weights, or an ONNX
/// file. The device is "cpu" or "cuda". After a failure, `*predictor` is null.
WickStatus wick_predictor_open(const char* source, const char* device, WickPredictor** predictor);
/// Takes null too.
void wick_predictor_close(WickPredictor* predictor);

/// It is 0 for a graph that has no card, or whose input isn't pictures. Only wick_run() takes that.
int wick_class_count(const WickPredictor* predictor);
/// In UTF-8, for as long as the predictor is open. Null if there is no such class.
const char* wick_class_name(const WickPredictor* predictor, int index);

/// These two write each class's probability, or a regression model's estimates, and `count` must be the
/// number of classes. The picture may have any size.
WickStatus wick_predict_file(const WickPredictor* predictor, const char* path, float* probabilities,
                             int count);
/// The pixels lie row after row, without gaps. Each has 1 to 4 bytes: grey or RGB, perhaps followed by alpha.
WickStatus wick_predict_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, float* probabilities, int count);

/// For a segmentation model, which the two above refuse. It writes the index of each pixel's class, so `mask`
/// must have room for height × width bytes.
WickStatus wick_segment_pixels(const WickPredictor* predictor, const unsigned char* pixels, int height,
                               int width, int channels, unsigned char* mask);

/// These describe the model's inputs and outputs, for as long as the predictor is open. An array has no data,
/// a size that may vary is -1, and so is a rank that the model doesn't tell. Null if there is no such array.
/// One of wick's own networks has an "input" of framed and normalized pictures, and an "output" of logits.
int wick_input_count(const WickPredictor* predictor);
const WickArray* wick_input(const WickPredictor* predictor, int index);
int wick_output_count(const WickPredictor* predictor);
const WickArray* wick_output(const WickPredictor* predictor, int index);

/// Runs the model on all its inputs, in any order. Each must have the type that wick_input() gives: floats of
/// 16 bits go in and out as WICK_FLOAT32, and integers without a WickType as WICK_INT64. After a failure,
/// `*results` is null.
WickStatus wick_run(const WickPredictor* predictor, const WickArray* inputs, int count,
                    WickResults** results);
/// An output, for as long as the results aren't freed. Null if there is none of that name.
const WickArray* wick_result(const WickResults* results, const char* name);
/// Takes null too.
void wick_results_free(WickResults* results);

#ifdef __cplusplus
}
#endif
