package worker

import (
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.temporal.io/sdk/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
	"k8s.io/klog/v2"
)

// newLogger writes JSON to standard error, or lines for people if that is a terminal.
func newLogger(level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		encoder = zapcore.NewConsoleEncoder(config)
	}
	logger := zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level))
	if level <= zapcore.DebugLevel {
		klog.SetLogger(zapr.NewLogger(logger.Named("client-go")))
	}
	return logger
}

func temporalLogger(logger *zap.Logger) log.Logger {
	return log.NewStructuredLogger(slog.New(logr.ToSlogHandler(zapr.NewLogger(logger.Named("temporal")))))
}
