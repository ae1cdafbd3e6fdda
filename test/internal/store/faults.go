package store

import (
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
)

// Status answers with an error.
func Status(code int) Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(code) }
}

// Reset drops the connection without an answer.
func Reset(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0) // without it the drop is merely a close
		conn.Close()
	}
}

// Stall never answers.
func Stall(_ http.ResponseWriter, r *http.Request, _ http.HandlerFunc) { <-r.Context().Done() }

// CutBody sends half of the body, and drops the connection.
func CutBody(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	serve(&halfWriter{ResponseWriter: w}, r)
}

// StallBody sends half of the body, and then nothing.
func StallBody(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	serve(&halfWriter{ResponseWriter: w, then: r.Context().Done()}, r)
}

type halfWriter struct {
	http.ResponseWriter
	sent int
	then <-chan struct{}
}

func (w *halfWriter) Write(p []byte) (int, error) {
	size, _ := strconv.Atoi(w.Header().Get("Content-Length"))
	n, err := w.ResponseWriter.Write(p[:min(len(p), size/2-w.sent)])
	w.sent += n
	if n == len(p) || err != nil {
		return n, err
	}
	if err := http.NewResponseController(w.ResponseWriter).Flush(); err == nil && w.then != nil {
		<-w.then
	}
	return n, io.ErrShortWrite
}

// Faults is every kind of passing fault.
var Faults = []Hook{
	Status(http.StatusInternalServerError), Status(http.StatusServiceUnavailable), Status(http.StatusTooManyRequests),
	Reset, CutBody, Stall, StallBody,
}

// Sometimes gives a share of the requests to one of some hooks.
func Sometimes(seed uint64, share float64, hooks ...Hook) Hook {
	var mu sync.Mutex
	rng := rand.New(rand.NewPCG(seed, 0))
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		mu.Lock()
		fails := rng.Float64() < share
		hook := hooks[rng.IntN(len(hooks))]
		mu.Unlock()
		if fails {
			hook(w, r, serve)
		} else {
			serve(w, r)
		}
	}
}

// NoRanges answers every request with the whole file.
func NoRanges(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	r.Header.Del("Range")
	serve(w, r)
}
