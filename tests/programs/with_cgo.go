// Calls C from many goroutines, recovers from a nil dereference, and starts a child.
package main

/*
#include <stdlib.h>
#include <string.h>
*/
import "C"

import (
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"unsafe"
)

func main() {
	var total int64
	var group sync.WaitGroup
	for worker := 0; worker < 16; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			defer func() { recover() }()
			for i := 0; i < 20000; i++ {
				text := C.CString(fmt.Sprint(i))
				atomic.AddInt64(&total, int64(C.strlen(text)))
				C.free(unsafe.Pointer(text))
			}
			var missing *int64
			total = *missing
		}()
	}
	group.Wait()
	output, _ := exec.Command("echo", "child").Output()
	fmt.Print(total, " ", string(output))
}
