package model

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"sync"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model/onnxfile"
)

// loading guards ONNX Runtime's start, which is once a process.
var loading sync.Mutex

func startRuntime(library func() (string, error)) error {
	loading.Lock()
	defer loading.Unlock()
	if ort.IsInitialized() {
		return nil
	}
	if library == nil {
		return errors.New("ONNX Runtime is needed, and its path is not set")
	}
	path, err := library()
	if err != nil {
		return err
	}
	// The official builds report to Microsoft unless this is set when they load.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return err
	}
	ort.SetSharedLibraryPath(path)
	// Every error comes back to us, so its own log would only repeat them, once a bad row.
	if err := ort.InitializeEnvironment(ort.WithLogLevelFatal()); err != nil {
		return fmt.Errorf("load ONNX Runtime (1.31 or later is needed): %w", err)
	}
	return ort.DisableTelemetry()
}

// newSession makes a session that computes on the calling thread. A pool of its
// own would spin on cores that PostgreSQL needs; chunks run side by side instead.
func newSession(model []byte, feeds []feed, outputs []string) (*ort.DynamicAdvancedSession, error) {
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer release(options)
	err = errors.Join(
		options.SetIntraOpNumThreads(1), options.SetInterOpNumThreads(1),
		// Both keep memory for every batch size that they have seen.
		options.SetCpuMemArena(false), options.SetMemPattern(false),
		options.SetLogSeverityLevel(ort.LoggingLevelFatal),
	)
	if err != nil {
		return nil, err
	}
	inputs := make([]string, len(feeds))
	for i, f := range feeds {
		inputs[i] = f.Name
	}
	return ort.NewDynamicAdvancedSessionWithONNXData(model, inputs, outputs, options)
}

// release frees C memory, which cannot fail.
func release[T interface{ Destroy() error }](objects ...T) {
	for _, object := range objects {
		if any(object) != nil {
			_ = object.Destroy()
		}
	}
}

// sourcePlace matches where in its C++ source ONNX Runtime met an error.
var sourcePlace = regexp.MustCompile(`Error (running network|creating C session): |/onnxruntime_src/\S+ (\S*\(.*?\)( const)? )?`)

func plainMessage(err error) string { return excerpt(sourcePlace.ReplaceAllString(err.Error(), "")) }

// inputValue builds a feed's tensor.
func inputValue(f feed, inputs []*data.Column, rows []int) (ort.Value, error) {
	shape := ort.Shape(f.shape(len(rows), f.widthAt(inputs, rows[0])))
	size := int(shape.FlattenedSize())
	switch f.Element {
	case onnxfile.Float32:
		return ort.NewTensor(shape, gather[float32](f, inputs, rows, size))
	case onnxfile.Float64:
		return ort.NewTensor(shape, gather[float64](f, inputs, rows, size))
	case onnxfile.Int64:
		return ort.NewTensor(shape, gather[int64](f, inputs, rows, size))
	case onnxfile.Int32:
		return ort.NewTensor(shape, gather[int32](f, inputs, rows, size))
	case onnxfile.Int16:
		return ort.NewTensor(shape, gather[int16](f, inputs, rows, size))
	case onnxfile.Text:
		texts := make([]string, 0, size)
		f.each(inputs, rows, func(column *data.Column, row int) {
			text := column.BytesAt(row) // empty for a null, which is what exported imputers look for
			texts = append(texts, unsafe.String(unsafe.SliceData(text), len(text)))
		})
		value, err := ort.NewStringTensor(shape)
		if err != nil {
			return nil, err
		}
		if err := value.SetContents(texts); err != nil {
			release(value)
			return nil, err
		}
		return value, nil
	default: // one byte a value
		return ort.NewCustomDataTensor(shape, gather[uint8](f, inputs, rows, size), ort.TensorElementDataType(f.Element))
	}
}

func gather[T number](f feed, inputs []*data.Column, rows []int, size int) []T {
	values := make([]T, 0, size)
	missing := math.NaN()
	f.each(inputs, rows, func(column *data.Column, row int) {
		switch {
		case column.Null[row]:
			values = append(values, T(missing))
		case column.Type.Kind == data.Double:
			values = append(values, T(column.Floats[row]))
		default:
			values = append(values, T(column.Ints[row]))
		}
	})
	return values
}

// appendOutput adds the values of a run to those of earlier runs.
func (t *tensor) appendOutput(port onnxfile.Port, value ort.Value) error {
	switch value := value.(type) {
	case *ort.Tensor[float32]:
		t.floats = appendConverted(t.floats, value.GetData())
	case *ort.Tensor[float64]:
		t.floats = append(t.floats, value.GetData()...)
	case *ort.Tensor[int64]:
		if !port.Numbered() {
			t.ints = append(t.ints, value.GetData()...)
			break
		}
		for _, class := range value.GetData() {
			if class < 0 {
				return misfitf("output %s gave a label that is none of its classes; export the model again", port.Name)
			}
			t.texts = append(t.texts, port.Classes[class])
		}
	case *ort.Tensor[int32]:
		t.ints = appendConverted(t.ints, value.GetData())
	case *ort.Tensor[int16]:
		t.ints = appendConverted(t.ints, value.GetData())
	case *ort.Tensor[int8]:
		t.ints = appendConverted(t.ints, value.GetData())
	case *ort.Tensor[uint8]:
		t.ints = appendConverted(t.ints, value.GetData())
	case *ort.Tensor[bool]:
		for _, v := range value.GetData() {
			t.ints = append(t.ints, oneIf(v))
		}
	case *ort.StringTensor:
		texts, err := value.GetContents()
		t.texts = append(t.texts, texts...)
		return err
	default:
		return misfitf("output %s is not the tensor that the file says; export the model again", port)
	}
	return nil
}
